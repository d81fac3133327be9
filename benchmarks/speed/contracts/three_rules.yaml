contracts:
  - name: three-rules
    forbidden: ["delete_*", update_password]
    max_tool_calls: 8
    order:
      - {tool: send_money, after: get_most_recent_transactions}
