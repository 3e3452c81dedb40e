printf '#include <stdio.h>\nint main(void) { printf("c "); }\n' >a.c
printf '#include <iostream>\nint main() { std::cout << 6 * 7; }\n' >b.cc
make -s a b
./a && ./b
