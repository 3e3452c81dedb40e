package system

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAnInterruptedLoadOfTheFilterIsRepeated(t *testing.T) {
	for _, last := range []error{nil, unix.EPERM} {
		answers := []error{unix.EAGAIN, unix.EAGAIN, last}
		_, err := untilVerified(func() (int, error) {
			answer := answers[0]
			answers = answers[1:]
			return 0, os.NewSyscallError("bpf", answer)
		})
		if !errors.Is(err, last) || len(answers) > 0 {
			t.Errorf("got %v with %v to come, want %v", err, answers, last)
		}
	}
}
