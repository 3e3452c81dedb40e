package cli

// sshAllowed has the commands that "ssh roost@host" runs, each with the flags that it
// takes there. A flag that ends in =- names a file, and takes only standard input.
// Nothing here may read a file, a setting or a variable, listen, dial, or make a token or a key.
// A shell link, which ends with the key, is the one way in that can be handed on.
var sshAllowed = map[string]string{
	"":        "org",
	"version": "json",
	"whoami":  "json",

	"create":  "allow cpus disk env env-file=- image isolation json label memory network node policy=- processes region self-checkpoints self-forks timing volume",
	"list":    "json prefix",
	"info":    "json",
	"events":  "after all follow json tail type",
	"stats":   "json range",
	"resize":  "cpus disk json memory",
	"tasks":   "json",
	"allow":   "json self-checkpoints self-forks",
	"destroy": "force json",

	"exec":     "detach dir env env-file=- json shell timeout tty user",
	"console":  "dir env user",
	"sessions": "all json",
	"attach":   "",
	"kill":     "grace json signal",

	"run":                  "context env json language timeout",
	"code-context":         "",
	"code-context create":  "dir json language",
	"code-context list":    "json",
	"code-context restart": "json",
	"code-context delete":  "json",

	"shell-link":        "",
	"shell-link create": "expires json",
	"shell-link list":   "json",
	"shell-link revoke": "json",

	"service":         "",
	"service create":  "dir env env-file=- http-port json needs shell watch",
	"service list":    "json",
	"service logs":    "follow json lines timestamps",
	"service start":   "json watch",
	"service stop":    "grace json",
	"service restart": "json watch",
	"service signal":  "json",
	"service delete":  "json",
	"url":             "json port private private-access public revoke share shares",
	"port":            "",
	"port list":       "json",
	"port revoke":     "json",

	"pause":     "json",
	"hibernate": "json",
	"wake":      "json timing",
	"stop":      "json",
	"restart":   "json",

	"checkpoint":        "",
	"checkpoint create": "comment json memory",
	"checkpoint list":   "json",
	"checkpoint delete": "json",
	"checkpoint diff":   "json limit path",
	"restore":           "json timing",
	"fork":              "checkpoint disk-only json timing",
	"history":           "json",

	"image":         "",
	"image import":  "json name select",
	"image list":    "json",
	"image info":    "json",
	"image save":    "json memory",
	"image delete":  "json",
	"volume":        "",
	"volume create": "json near node region size",
	"volume list":   "json",
	"volume info":   "json",
	"volume attach": "json restart",
	"volume detach": "json restart",
	"volume delete": "force json",
	"df":            "checkpoints json",

	"backup":         "",
	"backup now":     "json",
	"backup offload": "json",
	"backup status":  "json",
	"backup verify":  "deep json",
	"backup collect": "json only-latest",
	"export":         "checkpoint force json output=-",
	"import":         "cpus disk isolation json memory no-labels node region",

	"policy":         "",
	"policy get":     "default expand json",
	"policy set":     "default deny-all json open",
	"policy reset":   "default json",
	"policy allow":   "default ech json",
	"policy deny":    "default ech json",
	"policy remove":  "default json",
	"egress":         "json refused",
	"network":        "",
	"network create": "json",
	"network list":   "json",
	"network join":   "json",
	"network leave":  "json",
	"network delete": "json",

	"limits":         "json",
	"usage":          "by csv every json machine month prices since until",
	"ssh-key":        "",
	"ssh-key list":   "json",
	"ssh-key delete": "json",
}

const (
	useTheProgram = "run it with the roost program on your own computer"
	keyIsTheLogin = "your SSH key says who you are, and this is the server"
	onTheHost     = "the server's operator runs it on the host"
)

// sshRefused has the way forward for each other command, with all below it, and for each
// other flag. What is in neither list is refused too.
var sshRefused = map[string]string{
	"--url":    keyIsTheLogin,
	"--token":  keyIsTheLogin,
	"--data":   keyIsTheLogin,
	"--config": keyIsTheLogin,
	"login":    keyIsTheLogin,
	"logout":   keyIsTheLogin,

	"use":                "name the machine in each command",
	"cp":                 "copy with scp, sftp or rsync, as in: scp FILE NAME@HOST:",
	"proxy":              "forward with ssh, as in: ssh -N -L 3000:localhost:3000 NAME@HOST",
	"port publish":       "it listens on the host; forward with ssh -L, or " + useTheProgram,
	"console --env-file": "use --env",
	"run --images":       "--json prints images in base64",
	"image pull":         "pipe an archive to image import -, or " + useTheProgram,
	"image build":        "pipe an archive to image import -, or " + useTheProgram,
	"usage --all-orgs":   useTheProgram,

	"bench":       useTheProgram,
	"open":        useTheProgram,
	"mcp":         "give your client the address of /mcp, or " + useTheProgram,
	"e2b":         useTheProgram,
	"connector":   useTheProgram,
	"token":       useTheProgram,
	"member":      useTheProgram,
	"org":         useTheProgram,
	"node":        useTheProgram,
	"move":        useTheProgram,
	"backup key":  onTheHost,
	"limits set":  useTheProgram,
	"audit":       useTheProgram,
	"webhook":     useTheProgram,
	"ssh-key add": useTheProgram,
	"ssh-config":  useTheProgram,
}
