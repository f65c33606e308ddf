// Package cloud reads the environment variables that send tests to a real
// project. Nothing else does: credentials and gcloud's settings are not a request.
package cloud

import (
	"fmt"
	"os"
	"regexp"
)

// The variables. Each holds "projects/PROJECT/instances/INSTANCE".
const (
	BigtableVar = "CLOUDTTL_TEST_BIGTABLE_INSTANCE"
	SpannerVar  = "CLOUDTTL_TEST_SPANNER_INSTANCE"
)

// An Instance is a real instance in which tests may make and drop their own
// tables or databases.
type Instance struct{ Project, ID string }

var instanceName = regexp.MustCompile(`^projects/([^/\s]+)/instances/([^/\s]+)$`)

// FromEnv returns the instance that the variable names, or nil if it is empty.
func FromEnv(variable string) (*Instance, error) {
	name := os.Getenv(variable)
	if name == "" {
		return nil, nil
	}
	m := instanceName.FindStringSubmatch(name)
	if m == nil {
		return nil, fmt.Errorf("%s is %q; want projects/PROJECT/instances/INSTANCE", variable, name)
	}
	return &Instance{Project: m[1], ID: m[2]}, nil
}
