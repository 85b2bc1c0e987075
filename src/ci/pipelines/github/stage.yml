  apply-<<stage>>:
<<start>>
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    environment: "<<stage>>"
    concurrency:
      group: tfgraph-apply-<<stage>>
      queue: max
    outputs:
      review: ${{ steps.apply.outputs.review }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/tfgraph
        with:
          variables: ${{ secrets.TFGRAPH_VARIABLES }}
          stage: "<<stage>>"
          access: apply
      - id: apply
        env:
          ALL: ${{ github.event_name == 'workflow_dispatch' && 'yes' || '' }}
        run: exec tfgraph ci apply <<stage>> ${ALL:+--all} --next "github=$GITHUB_OUTPUT" --report "markdown=$GITHUB_STEP_SUMMARY"

  # It waits outside the group, so that a later merge can go ahead.
  review-<<stage>>:
    needs: apply-<<stage>>
    if: ${{ !cancelled() && needs.apply-<<stage>>.result == 'success' && needs.apply-<<stage>>.outputs.review != '' }}
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    environment: <<stage>>-review
    permissions: {}
    steps:
      - run: echo "The summary of apply-<<stage>> has the plans."
        working-directory: .

  approved-<<stage>>:
    needs: [apply-<<stage>>, review-<<stage>>]
    if: ${{ !cancelled() && needs.review-<<stage>>.result == 'success' }}
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    environment: "<<stage>>"
    concurrency:
      group: tfgraph-apply-<<stage>>
      queue: max
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/tfgraph
        with:
          variables: ${{ secrets.TFGRAPH_VARIABLES }}
          stage: "<<stage>>"
          access: apply
      - env:
          GITHUB_TOKEN: ${{ github.token }}
        run: tfgraph ci approval <<stage>>-review
      - env:
          REVIEW: ${{ needs.apply-<<stage>>.outputs.review }}
        run: exec tfgraph ci apply <<stage>> --approved "$REVIEW" --report "markdown=$GITHUB_STEP_SUMMARY"
