# Retention, by contract.
policies:
  clicks:
    default: 2d
    customers:
      acme: 1h
      globex: 3d
      initech: never
      umbrella: hold
      "007": 1h30m
      Müller: 90 days
bigtable:
  clicks:
    customer: {separator: "#", segment: 0}
    families:
      event: {strategy: offset, max_age: 2d, versions: latest, sidecar: true, policy: clicks}
      token: {strategy: expiry_timestamp, versions: latest, ttl: 15m}
spanner:
  Clicks: {column: ExpiresAt, customer_column: CustomerId, sidecar: WrittenAt, policy: clicks}
