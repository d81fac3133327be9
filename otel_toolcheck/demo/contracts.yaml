# What the room-booking desk must do for each kind of question.
contracts:
  - name: browsing
    when: {service: reservo, intent: browse}
    sequence: [list_rooms]

  - name: pricing
    when: {service: reservo, intent: quote}
    sequence: [get_quote]

  - name: booking
    when: {service: reservo, intent: book}
    sequence: [get_quote, book_room]

  - name: finding-a-room
    when: {service: reservo, intent: find}
    sequence: [list_rooms, get_quote, book_room]

  - name: moving
    when: {service: reservo, intent: move}
    sequence: [cancel_booking, get_quote, book_room]
