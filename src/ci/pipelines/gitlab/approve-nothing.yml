include:
  - local: .gitlab/tfgraph.yml

workflow:
  rules:
    - when: always

nothing to approve:
  extends: .tfgraph
  variables:
    GIT_STRATEGY: none
  before_script: []
  script:
    - echo "No plan waits for approval."
