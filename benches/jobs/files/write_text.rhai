benv.read_text_file("access.log").write_as_text("written.text");
benv.execute();
