# One round of the shop's order events: ten orders are placed, those of the round before are paid or cancelled, and
# those of the round before that are shipped, but for one that is deleted. Ids start above those of the example's drops.

function event(op, order, status) {
    printf "{\"seq\":%d,\"op\":\"%s\",\"order_id\":%d", seq++, op, order
    if (op != "delete")
        printf ",\"customer_id\":%d,\"status\":\"%s\",\"cents\":%d", order * 7 % 5 + 1, status, order * 7919 % 9000 + 100
    print "}"
}

BEGIN {
    seq = 1000 + 30 * round
    first = 1000 + 10 * round
    for (n = 0; n < 10; n++) {
        event("insert", first + n, "placed")
        if (round >= 1)
            event("update", first - 10 + n, n == 0 ? "cancelled" : "paid")
        if (round >= 2)
            event(n == 0 ? "delete" : "update", first - 20 + n, "shipped")
    }
}
