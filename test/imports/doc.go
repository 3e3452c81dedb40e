// Package imports holds the tests of which package may import which.
package imports
