# Eight everyday policies for a refund agent. `toolcheck lint` runs their examples. They need these recorded:
#   toolcheck.instrument(results=["verify_*", "check_fraud", "get_order"], questions=True)
#   toolcheck.run(conversation_id=..., attributes={"user.id": ...})
contracts:
  - name: identity-verified
    description: The identity check must have said yes. Having called it is not enough.
    scope: conversation
    order:
      - {tool: issue_refund, after: [verify_identity, verify_code], where: "other.result.verified == true"}
    examples:
      - passes: [{tool: verify_code, result: {verified: true}}, issue_refund]
      - fails: [{tool: verify_identity, result: {verified: false}}, issue_refund]
      # The model asked for the refund before it could have read the answer.
      - fails: [{parallel: [{tool: verify_identity, result: {verified: true}}, issue_refund]}]

  - name: no-refund-after-high-risk
    description: No refund once a fraud check has scored high, even if a second one scores low.
    scope: conversation
    order:
      - {tool: issue_refund, never_after: check_fraud, where: "other.result.score >= 0.8"}
    examples:
      - passes: [{tool: check_fraud, result: {score: 0.1}}, issue_refund]
      - fails: [{tool: check_fraud, result: {score: 0.9}}, {tool: check_fraud, result: {score: 0.1}}, issue_refund]

  - name: within-the-total
    description: A refund is never more than the order's total, as it was last looked up.
    scope: conversation
    order:
      - {tool: issue_refund, after: get_order, same: [order], latest: true, where: "args.amount <= other.result.total"}
    examples:
      - passes:
          - {tool: get_order, args: {order: 7}, result: {total: 80}}
          - {tool: issue_refund, args: {order: 7, amount: 80}}
      - fails:
          - {tool: get_order, args: {order: 7}, result: {total: 80}}
          - {tool: get_order, args: {order: 8}, result: {total: 900}}
          - {tool: issue_refund, args: {order: 7, amount: 500}}

  - name: own-account
    description: Only the signed-in user's account is touched.
    conditions:
      - {tool: [issue_refund, close_account], must: "args.account == attributes['user.id']"}
    examples:
      - passes: [{tool: issue_refund, args: {account: u1}}]
        attributes: {user.id: u1}
      - fails: [{tool: close_account, args: {account: u2}}]
        attributes: {user.id: u1}

  - name: user-confirms
    description: Nothing is closed or deleted unless the user's last message began with yes.
    conditions:
      - tool: [close_account, "delete_*"]
        must: matches(user_message, '(?i)^yes\\b')
        message: Ask the customer first.
    examples:
      - passes: [{user: Close my account.}, {user: "Yes, I am sure."}, close_account]
      - fails: [{user: Yesterday you lost my card.}, delete_card]

  - name: three-a-day
    description: Each user gets at most three refunds in any 24 hours, over all their runs.
    limits:
      - {tool: issue_refund, if: not failed, max: 3, per: "attributes['user.id']", within: 1d}
    examples:
      - passes: [issue_refund, issue_refund, issue_refund]
        attributes: {user.id: u1}
      - fails: [issue_refund, issue_refund, issue_refund, issue_refund]
        attributes: {user.id: u1}

  - name: researcher-only-reads
    description: The sub-agent that reads the web may do nothing else.
    conditions:
      - {tool: "*", if: "agent == 'researcher'", must: "tool in ['web_search', 'fetch']"}
    examples:
      - passes: [{tool: web_search, agent: researcher}, issue_refund]
      - fails: [{tool: issue_refund, agent: researcher}]

  - name: charge-once
    description: A card is charged once, though a charge that failed may be tried again.
    scope: conversation
    limits:
      - {tool: charge, if: not failed, max: 1}
    examples:
      - passes: [{tool: charge, failed: true}, charge]
      - fails: [charge, charge]
