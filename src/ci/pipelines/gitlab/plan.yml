plan:
  extends: [.tfgraph-job, .tfgraph-merge-request]
  parallel:
    matrix:
      - TFGRAPH_STAGE: <<stage_list>>
  script:
    - git fetch origin "+refs/heads/$TFGRAPH_BRANCH:refs/remotes/origin/$TFGRAPH_BRANCH"
    - >
      tfgraph -C "$TFGRAPH_DIR" ci plan "$TFGRAPH_STAGE" --since "origin/$TFGRAPH_BRANCH"
      --report "json=$CI_PROJECT_DIR/tfgraph-jobs/$TFGRAPH_STAGE.json"
  artifacts:
    when: always
    paths: [tfgraph-jobs/]

review:
  extends: [.tfgraph-job, .tfgraph-merge-request]
  needs: [plan]
  when: always
  script:
    - git fetch origin "+refs/heads/$TFGRAPH_BRANCH:refs/remotes/origin/$TFGRAPH_BRANCH"
    - >
      tfgraph -C "$TFGRAPH_DIR" ci review "$CI_PROJECT_DIR/tfgraph-jobs" --expect <<count>> --since "origin/$TFGRAPH_BRANCH"
      --report "html=$CI_PROJECT_DIR/tfgraph-report/report.html" --report "gitlab=$CI_PROJECT_DIR/tfgraph-report/counts.json"
  artifacts:
    when: always
    paths: [tfgraph-report/]
    reports:
      terraform: tfgraph-report/counts.json
