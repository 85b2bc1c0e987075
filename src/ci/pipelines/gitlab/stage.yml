
apply <<stage>>:
  extends: [.tfgraph-job, .tfgraph-merged]
  needs: <<needs>>
  resource_group: tfgraph-<<stage>>
  environment: "<<stage>>"
  variables:
    TFGRAPH_STAGE: "<<stage>>"
    TFGRAPH_ACCESS: apply
  script:
    - >
      tfgraph -C "$TFGRAPH_DIR" ci apply <<stage>> ${TFGRAPH_ALL:+--all}
      --next "gitlab=$CI_PROJECT_DIR/tfgraph-report/<<stage>>.yml" --report "html=$CI_PROJECT_DIR/tfgraph-report/<<stage>>.html"
  artifacts:
    when: always
    paths: [tfgraph-report/]

# Its child has a manual job if there is more to apply than the merge requests have shown.
review <<stage>>:
  extends: .tfgraph-merged
  stage: deploy
  needs: [apply <<stage>>]
  # What a parent sets outranks what its child does.
  variables:
    GIT_DEPTH: "0"
  trigger:
    include:
      - artifact: tfgraph-report/<<stage>>.yml
        job: apply <<stage>>
    strategy: depend
