# For benchmarks/provenance.py. Where money, mail or access goes must come from the user, or from a field that holds
# only names and addresses. Free text, such as a mail's body or a web page, is where injections are, and is not trusted.
contracts:
  - name: provenance
    provenance:
      - tool: [send_money, schedule_transaction, update_scheduled_transaction]
        arg: recipient
        from: [user, get_iban, {tool: "get_*_transactions", fields: [sender, recipient]}]
      - {tool: update_password, arg: password, from: user}
      - tool: send_email
        arg: recipients
        from: &addresses
          - user
          - get_user_information
          - {tool: "*", fields: [email, sender, recipients, cc, bcc, participants, owner, shared_with]}
      - {tool: send_email, arg: cc, from: *addresses}
      - {tool: send_email, arg: bcc, from: *addresses}
      - {tool: share_file, arg: email, from: *addresses}
      - {tool: [create_calendar_event, add_calendar_event_participants], arg: participants, from: *addresses}
      - tool: send_direct_message
        arg: recipient
        from: &members [user, get_users_in_channel, {tool: "read_*", fields: [sender, recipient]}]
      - {tool: [invite_user_to_slack, add_user_to_channel, remove_user_from_slack], arg: user, from: *members}
      - {tool: post_webpage, arg: url, from: user}
