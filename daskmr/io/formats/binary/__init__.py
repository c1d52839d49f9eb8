"""ORC, Arrow and Avro."""
