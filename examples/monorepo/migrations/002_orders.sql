CREATE TABLE orders (id bigint PRIMARY KEY, account bigint REFERENCES accounts);
