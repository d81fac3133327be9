contracts:
  # web_search is the right tool for some questions and the wrong one for others, so `when` reads the question.
  - name: arithmetic
    when: {input: '\d\s*(% of|[-+*/x])\s*\d'}
    required: [calculator]
    forbidden: [web_search]

  - name: look-up
    when: {input: '(?i)\b(today|latest|current|now)\b'}
    required: [web_search]
