scenarios:
  - name: order status
    input: Where is order 1001?
    expected:
      constraints:
        sequence: [{tool: get_order_status, args: {order_id: "1001"}}]

  - name: return, not refund
    turns:
      - user_message: I would like to send back my kettle.
        expected:
          constraints: {max_tool_calls: 0, output: "(?i)which order"}
      - user_message: Please return order 1002.
        expected:
          outcome: The return is under way.
          constraints: {required: [initiate_return]}
    conversation_constraints:
      forbidden: [issue_refund]
