<<written>>
# It plans a merge request, applies stage by stage after the merge, and looks for drift on a schedule.
# Started by hand, it plans every unit, which mends drift.

# A new commit would cancel the stages that have not started.
workflow:
  auto_cancel:
    on_new_commit: none

variables:
  TFGRAPH_STAGES: <<stages>>
  TFGRAPH_DIR: <<dir>>
  TFGRAPH_BRANCH: <<branch>>

.tfgraph-job:
  extends: .tfgraph
  stage: deploy
  needs: []
  variables:
    GIT_DEPTH: "0"
    TFGRAPH_ACCESS: plan

# A fork's merge request gets no plan. Its merge is reviewed at each stage.
.tfgraph-merge-request:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_TARGET_BRANCH_NAME == $TFGRAPH_BRANCH && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID

.tfgraph-merged:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $TFGRAPH_BRANCH
    - if: $CI_PIPELINE_SOURCE == "web" && $CI_COMMIT_BRANCH == $TFGRAPH_BRANCH
      variables:
        TFGRAPH_ALL: "yes"

include:
  - local: .gitlab/tfgraph.yml

drift:
  extends: .tfgraph-job
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $TFGRAPH_BRANCH
  parallel:
    matrix:
      - TFGRAPH_STAGE: <<stage_list>>
  script:
    - tfgraph -C "$TFGRAPH_DIR" ci drift "$TFGRAPH_STAGE" --report "html=$CI_PROJECT_DIR/tfgraph-report/drift.html"
  artifacts:
    when: always
    paths: [tfgraph-report/]

<<jobs>>
