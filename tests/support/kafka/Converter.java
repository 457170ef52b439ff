import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Base64;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/** Reads each line, a message in base64, as Kafka Connect does, and writes what it has read. */
public class Converter {
    public static void main(String[] arguments) throws Exception {
        Map settings = new HashMap();
        settings.put("schemas.enable", arguments[0]);
        settings.put("replace.null.with.default", "false");
        JsonConverter converter = new JsonConverter();
        converter.configure(settings, false);
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            SchemaAndValue read = converter.toConnectData("topic", Base64.getDecoder().decode(line));
            if (read.schema() != null) {
                ConnectSchema.validateValue(read.schema(), read.value());
            }
            byte[] written = converter.fromConnectData("topic", read.schema(), read.value());
            System.out.println(Base64.getEncoder().encodeToString(written));
        }
    }
}
