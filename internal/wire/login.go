package wire

// OpLogin is OpStart for a Command that has a Login. It is an op of its own so that an
// agent which would ignore that field says so.
const OpLogin Op = "login"

// SFTPServer is the name under which the agent's program serves SFTP on its standard streams.
const SFTPServer = "sftp-server"

// Login makes a command behave as one that sshd has started. A command for the shell
// gets the user's own, and a terminal is named in SSH_TTY. Once the last client has left,
// the command's streams are closed, and a terminal is hung up on.
type Login struct {
	// SFTP runs the agent's SFTP server in place of the command's program.
	SFTP bool `json:"sftp,omitzero"`
	// Modes are a terminal's, by their opcodes in RFC 4254, section 8.
	Modes map[uint8]uint32 `json:"modes,omitzero"`
}
