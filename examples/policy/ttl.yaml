policies:
  clicks:
    default: 2d
    customers:
      acme: 1h
      umbrella: hold
bigtable:
  clicks:
    customer: {separator: "#", segment: 0}
    families:
      event: {strategy: offset, max_age: 2d, versions: latest, sidecar: true, policy: clicks}
spanner:
  Clicks: {column: ExpiresAt, customer_column: CustomerId, sidecar: WrittenAt, policy: clicks}
