# Yours to edit: `tfgraph ci setup` writes this file once. Every job of the pipeline extends this.
.tfgraph:
  # It needs tfgraph, the engine and git. To upgrade through a merge request, name the image here.
  image: $TFGRAPH_IMAGE
  before_script:
    # Log in here, with a role for each stage and access (plan or apply). A job without a stage needs
    # only the shared cache.
    - echo "stage=$TFGRAPH_STAGE access=$TFGRAPH_ACCESS"
