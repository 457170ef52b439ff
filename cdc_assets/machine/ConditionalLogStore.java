package cdc_assets;

import io.delta.storage.S3SingleDriverLogStore;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.FileAlreadyExistsException;
import java.util.Iterator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStreamBuilder;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Sends each commit with `If-None-Match: *`. Janino compiles this, so it has no generics. */
public class ConditionalLogStore extends S3SingleDriverLogStore {
    public ConditionalLogStore(Configuration conf) {
        super(conf);
    }

    public void write(Path path, Iterator actions, Boolean overwrite, Configuration conf)
            throws IOException {
        if (overwrite.booleanValue()) {
            super.write(path, actions, overwrite, conf);
            return;
        }
        FileSystem fs = path.getFileSystem(conf);
        if (fs.exists(path)) {
            throw new FileAlreadyExistsException(path.toString());
        }
        // Gathered first, since closing the upload publishes whatever it has been given.
        ByteArrayOutputStream commit = new ByteArrayOutputStream();
        while (actions.hasNext()) {
            commit.write((actions.next() + "\n").getBytes("UTF-8"));
        }
        FSDataOutputStreamBuilder builder = fs.createFile(path);
        builder.must("fs.option.create.conditional.overwrite", "true");
        OutputStream upload = (OutputStream) builder.build();
        commit.writeTo(upload);
        upload.close();
    }
}
