cargo init --vcs none --name hello-rust
echo 'fn main() { println!("rust {}", 6 * 7); }' >src/main.rs
cargo install --offline --path .
hello-rust
