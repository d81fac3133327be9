# The parts of tau-bench's airline policy (Sierra, MIT) that tool calls can show. README.md lists the rest.
contracts:
  - name: airline-confirmation
    description: The customer agrees before anything in a booking changes.
    conditions:
      - tool: [book_reservation, "update_reservation_*"]
        must: matches(user_message, '(?i)\\b(yes|confirm|proceed|go ahead)')
        message: Spell out the change, and wait for a yes.
    examples:
      - passes: [{user: "Yes, book it."}, book_reservation]
      - fails: [{user: How much is another bag?}, update_reservation_baggages]

  - name: airline-identifiers
    description: User ids come from the customer or a reservation, and means of payment from the profile.
    scope: conversation
    provenance:
      - {tool: [book_reservation, send_certificate], arg: user_id, from: [user, get_reservation_details]}
      - {tool: "update_reservation_*", arg: payment_id, from: [user, get_user_details, get_reservation_details]}
    order:
      - tool: book_reservation
        after: get_user_details
        same: [user_id]
        where: all(paid.payment_id in other.result.payment_methods for paid in args.payment_methods)
    examples:
      - passes:
          - {user: I am kim_1.}
          - &profile {tool: get_user_details, args: {user_id: kim_1}, result: {payment_methods: {gift_card_1: {}}}}
          - {tool: book_reservation, args: {user_id: kim_1, payment_methods: [{payment_id: gift_card_1}]}}
      - fails:
          - {user: I am kim_1.}
          - *profile
          - {tool: book_reservation, args: {user_id: kim_1, payment_methods: [{payment_id: gift_card_2}]}}
      - fails: [{user: Add a bag.}, {tool: update_reservation_baggages, args: {payment_id: credit_card_9}}]

  - name: airline-booking
    description: A booking has up to five passengers, and is paid with up to one certificate, one credit card and three gift cards.
    conditions:
      - {tool: book_reservation, must: "len(args.passengers) <= 5"}
      # A list is searched as its JSON text, so a repeat in the pattern counts its items.
      - tool: book_reservation
        must: not matches(args.payment_methods, '(certificate_.*){2}|(credit_card_.*){2}|(gift_card_.*){4}')
    examples:
      - passes:
          - tool: book_reservation
            args: {passengers: [a, b], payment_methods: [{payment_id: certificate_1}, {payment_id: credit_card_1}]}
      - fails: [{tool: book_reservation, args: {passengers: [a, b, c, d, e, f], payment_methods: []}}]
      - fails:
          - tool: book_reservation
            args: {passengers: [a], payment_methods: [{payment_id: certificate_1}, {payment_id: certificate_2}]}

  - name: airline-free-bags
    description: Each passenger's free bags are 0, 1 or 2 by cabin, with one more for silver and two for gold, up to three.
    scope: conversation
    order:
      - tool: book_reservation
        after: get_user_details
        same: [user_id]
        where: >-
          args.total_baggages - args.nonfree_baggages <= 0
          or args.total_baggages - args.nonfree_baggages <= len(args.passengers)
            and (args.cabin != 'basic_economy' or other.result.membership != 'regular')
          or args.total_baggages - args.nonfree_baggages <= 2 * len(args.passengers)
            and (args.cabin == 'business' or other.result.membership == 'gold'
              or args.cabin == 'economy' and other.result.membership == 'silver')
          or args.total_baggages - args.nonfree_baggages <= 3 * len(args.passengers)
            and (args.cabin == 'business' and other.result.membership != 'regular'
              or args.cabin == 'economy' and other.result.membership == 'gold')
    examples:
      - passes:
          - {tool: get_user_details, args: {user_id: kim_1}, result: {membership: gold}}
          - &three_bags
            tool: book_reservation
            args: {user_id: kim_1, cabin: economy, passengers: [a], total_baggages: 3, nonfree_baggages: 0}
      - fails: [{tool: get_user_details, args: {user_id: kim_1}, result: {membership: silver}}, *three_bags]

  - name: airline-flight-changes
    description: Basic economy keeps its flights, though it may move to another cabin. A certificate pays for no change.
    scope: conversation
    conditions:
      - {tool: update_reservation_flights, must: "matches(args.payment_id, '^(gift|credit)_card_')"}
    order:
      - tool: update_reservation_flights
        after: [get_reservation_details, update_reservation_flights]
        same: [reservation_id]
        latest: true
        where: >-
          other.result.cabin != 'basic_economy'
          or all(any(new.flight_number == old.flight_number and new.date == old.date for old in other.result.flights)
            for new in args.flights)
    examples:
      - passes:
          - &basic
            tool: get_reservation_details
            args: {reservation_id: R1}
            result: {cabin: basic_economy, flights: [{flight_number: HAT001, date: 2024-05-20}]}
          - tool: update_reservation_flights
            args: {reservation_id: R1, cabin: economy, flights: [{flight_number: HAT001, date: 2024-05-20}], payment_id: gift_card_1}
      - fails:
          - *basic
          - tool: update_reservation_flights
            args: {reservation_id: R1, flights: [{flight_number: HAT001, date: 2024-05-21}], payment_id: gift_card_1}

  - name: airline-bags-and-passengers
    description: Bags can be added and not taken away, and the number of passengers stays as it is.
    scope: conversation
    order:
      - tool: update_reservation_baggages
        after: [get_reservation_details, "update_reservation_*"]
        same: [reservation_id]
        latest: true
        where: args.total_baggages >= other.result.total_baggages
      - tool: update_reservation_passengers
        after: get_reservation_details
        same: [reservation_id]
        where: len(args.passengers) == len(other.result.passengers)
    examples:
      - passes:
          - &booked {tool: get_reservation_details, args: {reservation_id: R1}, result: {total_baggages: 2, passengers: [a, b]}}
          - {tool: update_reservation_baggages, args: {reservation_id: R1, total_baggages: 3}}
      - fails: [*booked, {tool: update_reservation_baggages, args: {reservation_id: R1, total_baggages: 1}}]
      - fails: [*booked, {tool: update_reservation_passengers, args: {reservation_id: R1, passengers: [a]}}]

  - name: airline-cancellation
    description: >-
      A trip that has not begun can be cancelled if it is business, insured, or was booked in the last 24 hours.
      The benchmark's clock stands at 15:00 on 15 May 2024.
    scope: conversation
    order:
      - tool: cancel_reservation
        after: [get_reservation_details, update_reservation_flights]
        same: [reservation_id]
        latest: true
        where: >-
          (other.result.cabin == 'business' or other.result.insurance == 'yes'
            or other.result.created_at >= '2024-05-14T15:00:00')
          and all(flight.date >= '2024-05-15' for flight in other.result.flights)
    examples:
      - passes:
          - tool: get_reservation_details
            args: {reservation_id: R1}
            result: {cabin: economy, insurance: "no", created_at: "2024-05-15T09:00:00", flights: [{date: 2024-05-20}]}
          - &cancel {tool: cancel_reservation, args: {reservation_id: R1}}
      - fails:
          - tool: get_reservation_details
            args: {reservation_id: R1}
            result: {cabin: economy, insurance: "no", created_at: "2024-05-02T09:00:00", flights: [{date: 2024-05-20}]}
          - *cancel
      - fails:
          - {tool: get_reservation_details, args: {reservation_id: R1}, result: {cabin: business, flights: [{date: 2024-05-13}]}}
          - *cancel

  - name: airline-certificates
    description: A goodwill certificate is worth 50 or 100 a passenger, and is for members, the insured and business class.
    scope: conversation
    order:
      - tool: send_certificate
        after: get_reservation_details
        where: args.amount == 50 * len(other.result.passengers) or args.amount == 100 * len(other.result.passengers)
      - tool: send_certificate
        after: [get_user_details, get_reservation_details]
        where: other.result.membership in ['silver', 'gold'] or other.result.insurance == 'yes' or other.result.cabin == 'business'
    examples:
      - passes:
          - &insured {tool: get_reservation_details, result: {passengers: [a, b], insurance: "yes"}}
          - {tool: send_certificate, args: {amount: 200}}
      - fails: [*insured, {tool: send_certificate, args: {amount: 150}}]
      - fails:
          - {tool: get_reservation_details, result: {passengers: [a], insurance: "no", cabin: economy}}
          - {tool: send_certificate, args: {amount: 100}}
