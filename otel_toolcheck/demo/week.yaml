# What the generated week of traffic is held to.
contracts:
  - name: quote-before-booking
    when: {service: reservo-prod}
    order:
      - {tool: book_room, after: get_quote, same: [room, hours]}
