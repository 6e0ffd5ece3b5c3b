import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Prints what a BI tool learns through PostgreSQL's JDBC driver. */
public class Metadata {
    static void print(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> found = new ArrayList<>();
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (String column : columns) values.add(rows.getString(column));
            found.add(String.join(":", values));
        }
        System.out.println(label + "=" + String.join(",", found));
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection link = DriverManager.getConnection(arguments[0], arguments[1], System.getenv("TOKEN"))) {
            DatabaseMetaData about = link.getMetaData();
            System.out.println("product=" + about.getDatabaseProductName() + " " + link.getSchema() + " " + link.isValid(60));
            print("catalogs", about.getCatalogs(), "TABLE_CAT");
            print("schemas", about.getSchemas(), "TABLE_SCHEM");
            print("tables", about.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
            print("all", about.getTables(link.getCatalog(), "public", null, null), "TABLE_NAME");
            print("staff", about.getColumns(null, "public", "staff", "%"), "COLUMN_NAME", "TYPE_NAME", "ORDINAL_POSITION");
            print("price", about.getColumns(null, null, "kinds", "price"), "DATA_TYPE", "COLUMN_SIZE", "DECIMAL_DIGITS");
            print("hidden", about.getColumns(null, null, "hidden", null), "COLUMN_NAME");
            print("keys", about.getPrimaryKeys(null, "public", "staff"), "COLUMN_NAME");
            print("imported", about.getImportedKeys(null, "public", "staff"), "FK_NAME");
            print("exported", about.getExportedKeys(null, "public", "staff"), "FK_NAME");
            print("indexes", about.getIndexInfo(null, "public", "staff", false, true), "INDEX_NAME");
            print("best", about.getBestRowIdentifier(null, "public", "staff", 0, true), "COLUMN_NAME");
            print("functions", about.getFunctions(null, "public", "%"), "FUNCTION_NAME");
            print("procedures", about.getProcedures(null, "public", "%"), "PROCEDURE_NAME");
            print("udts", about.getUDTs(null, "public", "%", null), "TYPE_NAME");
            print("types", about.getTypeInfo(), "TYPE_NAME");
            print("privileges", about.getTablePrivileges(null, "public", "hidden"), "TABLE_NAME");
            print("rights", about.getColumnPrivileges(null, "public", "staff", "pay"), "COLUMN_NAME");
            about.getSQLKeywords();
            about.getMaxColumnNameLength();
            about.getDefaultTransactionIsolation();

            String sql = "select * from public.kinds where n = ? and price = ? and day = ? and \"at\" = ? and ? <> ''";
            PreparedStatement query = link.prepareStatement(sql);
            Set<String> answers = new HashSet<>();
            for (int round = 0; round < 7; round++) { // from the fifth on, it is prepared and binary
                query.setInt(1, 1);
                query.setBigDecimal(2, new BigDecimal("12.34"));
                query.setDate(3, java.sql.Date.valueOf("2024-02-29"));
                query.setTimestamp(4, Timestamp.from(java.time.Instant.parse("2024-02-29T12:30:00Z")));
                query.setString(5, "it's");
                ResultSet row = query.executeQuery();
                row.next();
                answers.add(row.getObject("n") + " " + row.getObject("ratio") + " " + row.getObject("ok") + " "
                    + row.getObject("price") + " " + row.getObject("day") + " " + row.getTimestamp("at").toInstant() + " "
                    + Arrays.toString(row.getBytes("raw")) + " " + Arrays.toString((Object[]) row.getArray("tags").getArray())
                    + " " + row.getObject("place") + " " + row.getMetaData().getColumnTypeName(1));
            }
            System.out.println("row=" + String.join("|", answers));

            link.setAutoCommit(false);
            link.setReadOnly(true);
            Statement paged = link.createStatement();
            paged.setFetchSize(1000);
            long sum = 0;
            for (ResultSet rows = paged.executeQuery("from range(100000)"); rows.next(); ) sum += rows.getLong(1);
            link.commit();
            System.out.println("sum=" + sum);
        }
    }
}
