include:
  - local: .gitlab/tfgraph.yml

workflow:
  rules:
    - when: always
  auto_cancel:
    on_new_commit: none

approve <<stage>>:
  extends: .tfgraph
  when: manual
  allow_failure: false
  resource_group: tfgraph-<<stage>>
  environment: "<<stage>>"
  variables:
    GIT_DEPTH: "0"
    TFGRAPH_STAGE: "<<stage>>"
    TFGRAPH_ACCESS: apply
  script:
    - tfgraph -C "$TFGRAPH_DIR" ci apply <<stage>> --approved <<word>> --report "html=$CI_PROJECT_DIR/tfgraph-report/<<stage>>.html"
  artifacts:
    when: always
    paths: [tfgraph-report/]
