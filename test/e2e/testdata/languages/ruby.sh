mkdir bin
echo 'puts "ruby #{6 * 7}"' >bin/hello-ruby
echo 'Gem::Specification.new("hello", "1") { |s| s.summary = "hello"; s.authors = ["test"]; s.executables = ["hello-ruby"] }' >hello.gemspec
gem build hello.gemspec >&2
gem install --local hello-1.gem >&2
echo 'gem "hello"' >Gemfile
bundle install --local >&2
hello-ruby
