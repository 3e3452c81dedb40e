package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// agrees asks a question on the terminal. No answer is a no.
func agrees(cmd *cobra.Command, format string, args ...any) bool {
	fmt.Fprintf(cmd.ErrOrStderr(), format+" [y/N] ", args...)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
