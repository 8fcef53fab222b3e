# `alluvium test` runs these. Each gives rows for some inputs, and says which rows some tables must then have.
tests:
  - name: a late update does not undo a newer one
    batches:
      - given:
          landing/orders: |
            op,id,country,cents,changed_at
            insert,1,FR,1200,2026-01-05 09:00:00
            update,1,FR,1500,2026-01-05 11:00:00
      - given:
          landing/orders: |
            op,id,country,cents,changed_at
            update,1,FR,1300,2026-01-05 10:00:00
        expect:
          revenue:
            - {country: FR, orders: 1, cents: 1500}
