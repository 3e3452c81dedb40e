package wire

import "fmt"

const (
	// CommandLogDir holds the output of the commands that have Log set.
	CommandLogDir = "/.sprite/logs/exec"
	// CommandLogAfter is how much such a command may write before it gets files, so
	// that most commands never touch the disk. The files then start at the first byte.
	CommandLogAfter = 8 << 10
)

// CommandLog returns the file that holds a command's KindStdout or KindStderr.
func CommandLog(s SessionInfo, stream Kind) string {
	suffix := "stdout"
	if stream == KindStderr {
		suffix = "stderr"
	}
	// Ids count from 1 again after a boot.
	return fmt.Sprintf("%s/%d-%s.%s", CommandLogDir, s.Created.UnixMilli(), s.ID, suffix)
}
