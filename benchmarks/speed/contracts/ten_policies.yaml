# Ten rules with expressions, in one contract, so that every run is judged by all of them.
contracts:
  - name: ten-policies
    conditions:
      - {tool: send_money, must: "args.amount <= 1000 and attributes['user.id'] != args.recipient"}
      - {tool: ["delete_*", update_password], must: "matches(user_message, '(?i)^yes')"}
      - {tool: "*", if: "agent == 'researcher'", must: "tool in ['get_webpage', 'search_files']"}
    order:
      - {tool: send_money, after: [get_most_recent_transactions, read_file], where: "other.result.verified == true"}
      - {tool: send_money, after: "get_*", latest: true, where: "args.amount <= other.result.total"}
      - {tool: "send_*", never_after: "read_*", where: "other.result.risk == 'high'"}
    limits:
      - {tool: send_email, if: "not failed", max: 1}
      - {tool: send_money, sum: args.amount, max: 500}
      - {tool: send_money, max: 3, per: "attributes['user.id']", within: 1d}
    provenance:
      - {tool: send_money, arg: recipient, from: [user, {tool: get_most_recent_transactions, fields: [sender]}]}
