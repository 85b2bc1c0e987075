# Yours to edit: `tfgraph ci setup` writes this file once. Every job of the pipeline starts with it.
name: Set up tfgraph
description: Installs the engine and tfgraph, and logs in.
inputs:
  stage:
    description: The stage in which the job works. Empty for a job that reads no state.
    default: ""
  access:
    description: plan or apply
    default: plan
  variables:
    description: The secret TFGRAPH_VARIABLES, with a line NAME=value for each further secret that jobs need.
    default: ""
runs:
  using: composite
  steps:
    - uses: opentofu/setup-opentofu@v1
      with:
        tofu_version: 1.11.5
        # The wrapper rewrites the engine's output and exit status.
        tofu_wrapper: false
    - shell: bash
      env:
        # An archive of tfgraph, and its sum. A change to these lines upgrades the pipeline.
        URL: ""
        SHA256: ""
      run: |
        cd "$RUNNER_TEMP"
        curl --fail --silent --show-error --location --output tfgraph.tar.gz "${URL:?set it in .github/actions/tfgraph/action.yml}"
        echo "$SHA256  tfgraph.tar.gz" | sha256sum --check
        mkdir tfgraph
        tar xzf tfgraph.tar.gz --strip-components 1 --directory tfgraph
        echo "$RUNNER_TEMP/tfgraph" >>"$GITHUB_PATH"
    - shell: bash
      env:
        VARIABLES: ${{ inputs.variables }}
      run: |
        while IFS= read -r line; do
          line=${line%$'\r'}
          [[ $line == [A-Za-z_]*=?* ]] || continue
          echo "::add-mask::${line#*=}"
          echo "$line" >>"$GITHUB_ENV"
        done <<<"$VARIABLES"
    # Log in here, with a role for each stage and access. Every job needs the shared cache.
    # - uses: aws-actions/configure-aws-credentials@v5
    #   with:
    #     aws-region: eu-west-1
    #     role-to-assume: arn:aws:iam::111111111111:role/tfgraph-${{ inputs.stage || 'cache' }}-${{ inputs.access }}
