spread:
  extends: [.tfgraph-job, .tfgraph-merge-request]
  script:
    - git fetch origin "+refs/heads/$TFGRAPH_BRANCH:refs/remotes/origin/$TFGRAPH_BRANCH"
    - >
      tfgraph -C "$TFGRAPH_DIR" ci gitlab --stages --since "origin/$TFGRAPH_BRANCH" --max-jobs <<max_jobs>>
      --include .gitlab/tfgraph.yml >tfgraph-plan.yml
  artifacts:
    paths: [tfgraph-plan.yml]

plan:
  extends: .tfgraph-merge-request
  stage: deploy
  needs: [spread]
  # What a parent sets outranks what its child does.
  variables:
    GIT_DEPTH: "0"
  trigger:
    include:
      - artifact: tfgraph-plan.yml
        job: spread
    strategy: depend
