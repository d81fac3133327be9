SELECT contract, units, 'unknown', 'this rule cannot be judged on stored runs yet', NULL FROM cases_of('conditions')
