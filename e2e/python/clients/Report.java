import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Prints what the JDBC driver finds at a URL. Each line is a topic, a colon and one row. */
class Report {
    static void print(String topic, ResultSet rows, String... columns) throws SQLException {
        try (rows) {
            while (rows.next()) {
                var values = new StringJoiner("|");
                for (var column : columns) values.add(rows.getString(column));
                System.out.println(topic + ":" + values);
            }
        }
    }

    static void catalog(DatabaseMetaData facts) throws SQLException {
        System.out.println("product:" + facts.getDatabaseProductName() + " " + facts.getDatabaseMajorVersion());
        print("catalogs", facts.getCatalogs(), "TABLE_CAT");
        print("schemas", facts.getSchemas(), "TABLE_SCHEM");
        print("tables", facts.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}),
            "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE", "REMARKS");
        print("columns", facts.getColumns(null, "default", "orders", "%"),
            "COLUMN_NAME", "TYPE_NAME", "DECIMAL_DIGITS", "IS_NULLABLE", "REMARKS");
        print("keys", facts.getPrimaryKeys(null, "default", "orders"), "COLUMN_NAME");
        print("keys", facts.getImportedKeys(null, "default", "orders"), "FK_NAME");
        print("keys", facts.getExportedKeys(null, "default", "orders"), "FK_NAME");
        print("keys", facts.getIndexInfo(null, "default", "orders", false, true), "INDEX_NAME");
        print("types", facts.getTypeInfo(), "TYPE_NAME");
    }

    /** From its fifth run the driver prepares a statement on the server, and then asks for binary values. */
    static void prepared(Connection connection) throws SQLException {
        var query = "SELECT id, price, weight, day, placed, wall, ARRAY[quantity] FROM orders"
            + " WHERE id = ? AND customer = ? AND price > ? AND day = ? AND placed > ? AND paid = ? AND id = ANY(?)";
        try (var statement = connection.prepareStatement(query)) {
            for (int run = 0; run < 8; run++) {
                statement.setLong(1, 2);
                statement.setString(2, "bob");
                statement.setBigDecimal(3, new BigDecimal("4.99"));
                statement.setDate(4, java.sql.Date.valueOf("2024-02-29"));
                statement.setTimestamp(5, Timestamp.from(Instant.parse("2024-02-29T12:00:00Z")));
                statement.setBoolean(6, false);
                statement.setArray(7, connection.createArrayOf("int8", new Long[] {1L, 2L}));
                var rows = statement.executeQuery();
                while (rows.next()) {
                    System.out.println("prepared:" + List.of(rows.getLong(1), rows.getBigDecimal(2), rows.getDouble(3),
                        rows.getObject(4, LocalDate.class), rows.getTimestamp(5).toInstant(),
                        rows.getObject(6, LocalDateTime.class), List.of((Object[]) rows.getArray(7).getArray())));
                }
            }
        }
        try (var statement = connection.prepareStatement("SELECT price FROM orders WHERE day = ?")) {
            System.out.println("described:" + statement.getMetaData().getColumnTypeName(1));
            System.out.println("described:" + statement.getParameterMetaData().getParameterTypeName(1));
        }
    }

    static void fetched(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        connection.setReadOnly(true);
        try (var statement = connection.createStatement()) {
            statement.setFetchSize(100);
            var rows = statement.executeQuery("SELECT id FROM range(1000000000000000)");
            var seen = new HashSet<Long>();
            for (int row = 0; row < 1050 && rows.next(); row++) seen.add(rows.getLong(1));
            System.out.println("fetched:" + seen.size());
        }
        connection.commit();
    }

    public static void main(String[] arguments) throws SQLException {
        try (var connection = DriverManager.getConnection(arguments[0])) {
            prepared(connection);
            fetched(connection);
            catalog(connection.getMetaData());
            System.out.println("session:" + connection.getSchema() + "|" + connection.isValid(30));
        }
    }
}
