import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;
import org.postgresql.util.PGInterval;

/** PostgreSQL's JDBC driver. It finds the cluster by libpq's variables. */
public class Jdbc {
    static Connection connect() throws SQLException {
        var env = System.getenv();
        var url = "jdbc:postgresql://%s:%s/%s?sslmode=verify-full&sslrootcert=%s".formatted(
                env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"), env.get("PGSSLROOTCERT"));
        return DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
    }

    /** Each row as its values in the named columns, joined by bars. */
    static void expect(ResultSet result, String columns, String... expected) throws SQLException {
        var rows = new ArrayList<String>();
        while (result.next()) {
            var values = new ArrayList<String>();
            for (var column : columns.split(" ")) values.add(result.getString(column));
            rows.add(String.join("|", values));
        }
        assert rows.equals(List.of(expected)) : rows;
    }

    static void expectState(Statement statement, String sql, String state) {
        try {
            statement.execute(sql);
            assert false : sql;
        } catch (SQLException error) {
            assert state.equals(error.getSQLState()) : error;
        }
    }

    static void everyType(Connection connection) throws SQLException {
        Object[] values = {
            true, (short) -7, 2147483647, -9223372036854775807L, new BigDecimal("-1234567890123456.7891"), 1.5f,
            0.1 + 0.2, "abc", "it's a \\ in Zo\u00eb", LocalDate.of(1999, 12, 31), LocalTime.of(23, 59, 58, 123456000),
            OffsetTime.of(4, 5, 6, 0, ZoneOffset.UTC), LocalDateTime.of(2025, 3, 12, 14, 5, 9, 250000000),
            OffsetDateTime.of(1969, 7, 20, 20, 17, 40, 0, ZoneOffset.UTC), new PGInterval(0, 0, 3, 1, 2, 3.5),
        };
        var insert = connection.prepareStatement(
                "INSERT INTO shop.kinds VALUES (" + "?, ".repeat(values.length + 1) + "JSON_PARSE(?))");
        var select = connection.prepareStatement("SELECT * FROM shop.kinds");
        // From its fifth run, a statement is prepared and its values are binary.
        for (int run = 0; run < 7; run++) {
            for (int at = 0; at < values.length; at++) insert.setObject(at + 1, values[at]);
            insert.setBytes(values.length + 1, new byte[] {0, -1});
            insert.setString(values.length + 2, "{\"a\": [1]}");
            assert insert.executeUpdate() == 1;
            var row = select.executeQuery();
            assert row.next();
            for (int at = 0; at < values.length; at++) {
                var back = row.getObject(at + 1, values[at].getClass());
                assert values[at].equals(back) : back;
            }
            assert row.getString("bytes").equals("00ff") && row.getString("nested").equals("{\"a\":[1]}");
            assert row.getMetaData().getColumnTypeName(17).equals("super");
            connection.rollback();
        }
    }

    static void transactions(Connection connection) throws SQLException {
        var statement = connection.createStatement();
        statement.execute("CREATE TEMP TABLE numbers (n INT)");
        var insert = connection.prepareStatement("INSERT INTO numbers VALUES (?)");
        for (int n = 1; n <= 3; n++) {
            insert.setInt(1, n);
            insert.addBatch();
        }
        assert Arrays.equals(insert.executeBatch(), new int[] {1, 1, 1});
        connection.commit();
        assert statement.executeUpdate("DELETE FROM numbers") == 3;
        expectState(statement, "SELECT * FROM missing", "42P01");
        expectState(statement, "SELECT 1", "25P02");
        connection.rollback();
        expect(statement.executeQuery("SELECT sum(n) FROM numbers"), "sum", "6");
    }

    /** All of these rows would not fit in the heap. */
    static void fetchSize(Connection connection) throws SQLException {
        var statement = connection.createStatement();
        statement.setFetchSize(100);
        try (var rows = statement.executeQuery("SELECT n FROM generate_series(1, 2000000000) g(n)")) {
            for (int count = 0; count < 350; count++) assert rows.next();
        }
        connection.commit();
    }

    static void cancel(Connection connection) throws SQLException {
        var statement = connection.createStatement();
        statement.setQueryTimeout(1);
        expectState(statement, "SELECT count(*) FROM shop.endless", "57014");
        connection.rollback();
        assert connection.isValid(10);
    }

    static void metadata(DatabaseMetaData all) throws SQLException {
        expect(all.getCatalogs(), "TABLE_CAT", "dev");
        expect(all.getSchemas(null, "sh%"), "TABLE_SCHEM", "shop");
        expect(all.getTables(null, "shop", "%orders", new String[] {"TABLE", "VIEW"}), "TABLE_NAME TABLE_TYPE REMARKS",
                "orders|TABLE|One row for each order", "big_orders|VIEW|null");
        expect(all.getColumns(null, "shop", "orders", "%"), "COLUMN_NAME TYPE_NAME COLUMN_SIZE IS_NULLABLE REMARKS",
                "id|int8|19|NO|null", "customer_id|int4|10|YES|null", "total|numeric|9|YES|With tax",
                "placed_at|timestamp|29|YES|null");
        expect(all.getPrimaryKeys(null, "shop", "orders"), "COLUMN_NAME KEY_SEQ", "id|1");
        var link = "PKTABLE_NAME PKCOLUMN_NAME FKTABLE_NAME FKCOLUMN_NAME";
        expect(all.getImportedKeys(null, "shop", "orders"), link, "customers|id|orders|customer_id");
        expect(all.getExportedKeys(null, "shop", "customers"), link, "customers|id|orders|customer_id");
        expect(all.getIndexInfo(null, "shop", "customers", true, false), "COLUMN_NAME", "email", "id");
        expect(all.getBestRowIdentifier(null, "shop", "orders", 0, false), "COLUMN_NAME", "id");
        expect(all.getFunctions(null, "shop", "%"), "FUNCTION_NAME");
        expect(all.getProcedures(null, "shop", "%"), "PROCEDURE_NAME");
        expect(all.getUDTs(null, "shop", "%", null), "TYPE_NAME");
        assert all.getTablePrivileges(null, "shop", "orders").next();
        assert all.getTypeInfo().next();
        assert all.getSQLKeywords().contains("ilike");
        assert all.getMaxColumnNameLength() == 127;
        assert all.getUserName().equals("ann");
    }

    public static void main(String[] arguments) throws SQLException {
        try (var connection = connect()) {
            metadata(connection.getMetaData());
            connection.setAutoCommit(false);
            everyType(connection);
            transactions(connection);
            fetchSize(connection);
            cancel(connection);
            connection.setSchema("shop");
            assert connection.getSchema().equals("shop");
            assert connection.getTransactionIsolation() == Connection.TRANSACTION_REPEATABLE_READ;
        }
    }
}
