# Both take tfgraph and the engine from PATH.
- id: tfgraph-fmt
  name: tfgraph fmt
  entry: tfgraph fmt
  language: system
  files: (^|/)Buildfile$|\.(tf|tofu|tfvars|tfbackend|hcl)$
  pass_filenames: false
- id: tfgraph-check
  name: tfgraph check
  entry: tfgraph check
  language: system
  pass_filenames: false
