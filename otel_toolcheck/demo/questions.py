"""Made-up questions for the room-booking desk, in varied words."""

import random

_OPENINGS = ["", "", "", "Hi! ", "Hello, ", "Good morning. ", "Quick one: ", "Sorry to bother you, but "]
_TIMES = ["today", "tomorrow", "on Monday", "on Thursday", "this afternoon", "next week", "after lunch", "on Friday"]
_WORDINGS = {
    "browse": [
        "which rooms are free {when}?",
        "is anything available {when} for {people} people?",
        "show me the list of free rooms {when}.",
        "what spaces are still available {when}?",
    ],
    "quote": [
        "how much would {room} cost for {hours} hours {when}?",
        "what is the price of {room} {when}?",
        "can I get a price for {hours} hours in {room}?",
        "how much do you charge for {room}, for {people} people?",
    ],
    "book": [
        "please book {room} for {hours} hours {when}.",
        "I'd like to reserve {room} {when} for {people} people.",
        "book us into {room} {when}, we need {hours} hours.",
        "could you reserve {room} for our team meeting {when}?",
    ],
    "cancel": [
        "cancel my reservation {booking}, please.",
        "our meeting {when} is off, so cancel {booking}.",
        "we no longer need {booking}. Can you cancel it?",
    ],
}


def ask(rng: random.Random, task: str, room: str, hours: int, booking: str) -> str:
    """One way of asking for the task: browse, quote, book or cancel."""
    details = {"room": room, "hours": hours, "booking": booking, "when": rng.choice(_TIMES)}
    opening, request = rng.choice(_OPENINGS), rng.choice(_WORDINGS[task]).format(people=rng.randint(2, 12), **details)
    return opening + (request if opening.endswith((", ", ": ", "but ")) else request[0].upper() + request[1:])
