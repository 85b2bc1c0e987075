name: Set up tfgraph
description: Downloads a release of tfgraph, checks its sum, and puts it on PATH.
inputs:
  version:
    description: Such as 0.2.0
    required: true
  sha256:
    description: The sum of the archive for this runner. Without it, the release's SHA256SUMS gives the sum.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases
        VERSION: ${{ inputs.version }}
        SHA256: ${{ inputs.sha256 }}
      run: '"$GITHUB_ACTION_PATH/scripts/install-release"'
