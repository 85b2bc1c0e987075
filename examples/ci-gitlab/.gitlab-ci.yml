# Plans what a merge request affects, applies what was reviewed after the merge, and looks for drift on a schedule.
include:
  - local: .gitlab/tfgraph.yml

stages: [generate, plan, apply]

generate:
  extends: .tfgraph
  stage: generate
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - tfgraph ci gitlab --since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --max-jobs 10 --include .gitlab/tfgraph.yml >plan.yml
  artifacts:
    paths: [plan.yml]

plan:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  trigger:
    include:
      - artifact: plan.yml
        job: generate
    strategy: depend

apply:
  extends: .tfgraph
  stage: apply
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: apply
  environment: production
  variables:
    GIT_DEPTH: "0"
  script:
    - .gitlab/merge-request report >reviewed.json
    - tfgraph apply --since "$CI_COMMIT_BEFORE_SHA" --reviewed reviewed.json --report html=applied.html
  artifacts:
    when: always
    paths: [applied.html]

drift:
  extends: .tfgraph
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - tfgraph drift --report html=drift.html --report junit=drift.xml
  artifacts:
    when: always
    paths: [drift.html]
    reports:
      junit: drift.xml
