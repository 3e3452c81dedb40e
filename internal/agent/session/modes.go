package session

import "golang.org/x/sys/unix"

// The terminal modes of RFC 4254, section 8, and RFC 8160, by opcode. Those of a serial
// line mean nothing here.
var (
	characterModes = map[uint8]int{
		1: unix.VINTR, 2: unix.VQUIT, 3: unix.VERASE, 4: unix.VKILL, 5: unix.VEOF, 6: unix.VEOL, 7: unix.VEOL2,
		8: unix.VSTART, 9: unix.VSTOP, 10: unix.VSUSP, 12: unix.VREPRINT, 13: unix.VWERASE, 14: unix.VLNEXT, 18: unix.VDISCARD,
	}
	inputModes = map[uint8]uint32{
		33: unix.ISTRIP, 34: unix.INLCR, 35: unix.IGNCR, 36: unix.ICRNL, 38: unix.IXON, 39: unix.IXANY, 40: unix.IXOFF,
		41: unix.IMAXBEL, 42: unix.IUTF8,
	}
	localModes = map[uint8]uint32{
		50: unix.ISIG, 51: unix.ICANON, 53: unix.ECHO, 54: unix.ECHOE, 55: unix.ECHOK, 56: unix.ECHONL, 57: unix.NOFLSH,
		58: unix.TOSTOP, 59: unix.IEXTEN, 60: unix.ECHOCTL, 61: unix.ECHOKE,
	}
	outputModes = map[uint8]uint32{70: unix.OPOST, 72: unix.ONLCR, 73: unix.OCRNL, 74: unix.ONOCR, 75: unix.ONLRET}
)

func applyModes(t *unix.Termios, modes map[uint8]uint32) {
	const noCharacter = 255
	for opcode, value := range modes {
		if i, ok := characterModes[opcode]; ok && value >= noCharacter {
			t.Cc[i] = 0
		} else if ok {
			t.Cc[i] = uint8(value)
		}
		set := func(flags *uint32, bit uint32) {
			if *flags &^= bit; value != 0 {
				*flags |= bit
			}
		}
		set(&t.Iflag, inputModes[opcode])
		set(&t.Lflag, localModes[opcode])
		set(&t.Oflag, outputModes[opcode])
	}
}
