    needs: [apply-<<stage>>, approved-<<stage>>]
    if: >-
      !cancelled() && needs.apply-<<stage>>.result == 'success'
      && (needs.apply-<<stage>>.outputs.review == '' || needs.approved-<<stage>>.result == 'success')
