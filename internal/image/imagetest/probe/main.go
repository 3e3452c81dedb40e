// Probe is the one program of the tests' scratch image. It prints who and where it
// is, and then the value of each variable that its arguments name. With
// "-attribute NAME FILE" it asks for that one's size and then its value, as getfattr does.
package main

import (
	"fmt"
	"log"
	"os"

	"golang.org/x/sys/unix"
)

func main() {
	if len(os.Args) == 4 && os.Args[1] == "-attribute" {
		for _, room := range []int{0, 256} {
			if size, err := unix.Getxattr(os.Args[3], os.Args[2], make([]byte, room)); err != nil {
				fmt.Println(err)
			} else {
				fmt.Println(size)
			}
		}
		return
	}
	var capabilities [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]); err != nil {
		log.Fatal(err)
	}
	dir, err := os.Getwd()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("uid=%d euid=%d gid=%d caps=%x dir=%s", os.Getuid(), os.Geteuid(), os.Getgid(), capabilities[0].Effective, dir)
	for _, name := range os.Args[1:] {
		fmt.Printf(" %s=%s", name, os.Getenv(name))
	}
	fmt.Println()
}
