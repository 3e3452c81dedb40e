package devserver

import (
	"cmp"
	"regexp"
)

var sshLine = regexp.MustCompile(`listening for SSH on ([^\s"]+)`)

// sshEnv asks for a free port, and after a restart for the same one. It is no flag,
// which the Program of an earlier version would refuse.
func (s *Server) sshEnv() []string {
	return []string{"ROOST_SSH_LISTEN=" + cmp.Or(s.SSH, "127.0.0.1:0")}
}

func (s *Server) loggedSSH() string {
	if match := sshLine.FindStringSubmatch(s.Log()); match != nil {
		return match[1]
	}
	return ""
}
