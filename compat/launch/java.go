package launch

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed pom.xml
var pom []byte

// Tool is the main class behind one of Kafka's shell scripts.
type Tool string

// The console tools and servers, named after their scripts. ConnectDistributed and MirrorMaker are in
// ConnectBundle, and the others in KafkaBundle.
const (
	BrokerAPIVersions  Tool = "org.apache.kafka.tools.BrokerApiVersionsCommand"
	Cluster            Tool = "org.apache.kafka.tools.ClusterTool"
	Configs            Tool = "org.apache.kafka.tools.ConfigCommand"
	ConnectDistributed Tool = "org.apache.kafka.connect.cli.ConnectDistributed"
	ConsoleConsumer    Tool = "org.apache.kafka.tools.consumer.ConsoleConsumer"
	ConsoleProducer    Tool = "org.apache.kafka.tools.ConsoleProducer"
	ConsumerGroups     Tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
	DeleteRecords      Tool = "org.apache.kafka.tools.DeleteRecordsCommand"
	GetOffsets         Tool = "org.apache.kafka.tools.GetOffsetShell"
	LogDirs            Tool = "org.apache.kafka.tools.LogDirsCommand"
	MirrorMaker        Tool = "org.apache.kafka.connect.mirror.MirrorMaker"
	Topics             Tool = "org.apache.kafka.tools.TopicCommand"
	Transactions       Tool = "org.apache.kafka.tools.TransactionsCommand"

	storageTool Tool = "kafka.tools.StorageTool"
	serverStart Tool = "kafka.Kafka"
)

// shortLivedJVM trades peak speed for a start that takes half as long.
var shortLivedJVM = []string{
	"-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
	"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
}

// Bundle is a program with its dependencies: a profile of pom.xml, which pins the versions.
type Bundle string

// The bundles.
const (
	KafkaBundle    Bundle = "kafka"    // The broker, the client and the console tools.
	StreamsBundle  Bundle = "streams"  // The Streams library.
	ConnectBundle  Bundle = "connect"  // Connect, with the file connectors and MirrorMaker 2.
	DebeziumBundle Bundle = "debezium" // Debezium's Postgres connector, a plugin for Connect.
)

// Bundles returns every bundle.
func Bundles() []Bundle { return []Bundle{KafkaBundle, StreamsBundle, ConnectBundle, DebeziumBundle} }

// Jars is the folder that holds a bundle.
type Jars string

// FetchJars fetches KafkaBundle.
func FetchJars(ctx context.Context) (Jars, error) { return KafkaBundle.Fetch(ctx) }

// Fetch resolves the bundle's jars into .tools/ with Maven, unless they are there already.
func (b Bundle) Fetch(ctx context.Context) (Jars, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(pom)
	dir := filepath.Join(root, ".tools", fmt.Sprintf("%s-%x", b, digest[:4]))
	if _, err := os.Stat(dir); err == nil {
		return Jars(dir), nil
	}
	if err := b.resolve(ctx, dir); err != nil {
		return "", fmt.Errorf("fetch %s with Maven: %w", b, err)
	}
	return Jars(dir), nil
}

// resolve makes dir appear whole or not at all.
func (b Bundle) resolve(ctx context.Context, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "maven-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o644); err != nil {
		return err
	}
	jars := filepath.Join(work, "jars")
	mvn := exec.Command("mvn", "--batch-mode", "--quiet", "--activate-profiles", string(b),
		"dependency:copy-dependencies", "-DoutputDirectory="+jars)
	mvn.Dir = work
	mvn.Env = append(os.Environ(), "MAVEN_OPTS="+strings.Join(shortLivedJVM, " ")+" "+os.Getenv("MAVEN_OPTS"))
	if out, err := Run(ctx, mvn); err != nil {
		return fmt.Errorf("%w%s", err, out)
	}
	// Losing the race to another process is as good as winning it.
	if err := os.Rename(jars, dir); err != nil && !os.IsExist(err) {
		return err
	}
	return nil
}

// Command returns the command for a tool. Pass it to Run or Start.
func (j Jars) Command(tool Tool, args ...string) *exec.Cmd {
	return java(shortLivedJVM, j.classPath(), string(tool), args)
}

// Toolbox is a bundle with an archive of its classes, which halves the cost of starting a tool.
type Toolbox struct {
	jars    Jars
	archive string
}

// Toolbox lists the topics of the broker at addr, and archives in dir the classes that this loaded.
func (j Jars) Toolbox(ctx context.Context, addr, dir string) (Toolbox, error) {
	archive := filepath.Join(dir, "tools.jsa")
	flags := slices.Concat(shortLivedJVM, []string{"-XX:ArchiveClassesAtExit=" + archive})
	if _, err := Run(ctx, java(flags, j.classPath(), string(Topics), []string{"--bootstrap-server", addr, "--list"})); err != nil {
		return Toolbox{}, fmt.Errorf("archive the classes of the tools: %w", err)
	}
	return Toolbox{j, archive}, nil
}

// Command is like that of Jars.
func (b Toolbox) Command(tool Tool, args ...string) *exec.Cmd {
	flags := slices.Concat(shortLivedJVM, []string{"-XX:SharedArchiveFile=" + b.archive})
	return java(flags, b.jars.classPath(), string(tool), args)
}

func (j Jars) classPath() string { return filepath.Join(string(j), "*") }

// Program is a compiled Java program.
type Program struct{ classPath, mainClass string }

// Compile builds one source file, whose class is in no package, against the jars and into dir.
func (j Jars) Compile(ctx context.Context, source, dir string) (Program, error) {
	args := []string{"-proc:none", "-cp", j.classPath(), "-d", dir, source}
	for _, flag := range shortLivedJVM {
		args = append(args, "-J"+flag)
	}
	if _, err := Run(ctx, exec.Command("javac", args...)); err != nil {
		return Program{}, fmt.Errorf("compile %s: %w", source, err)
	}
	return Program{
		classPath: dir + string(os.PathListSeparator) + j.classPath(),
		mainClass: strings.TrimSuffix(filepath.Base(source), ".java"),
	}, nil
}

// Command returns the command that runs the program. Pass it to Run or Start.
func (p Program) Command(args ...string) *exec.Cmd {
	return java(shortLivedJVM, p.classPath, p.mainClass, args)
}

func java(jvmFlags []string, classPath, mainClass string, args []string) *exec.Cmd {
	common := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath, mainClass}
	return exec.Command("java", slices.Concat(jvmFlags, common, args)...)
}
