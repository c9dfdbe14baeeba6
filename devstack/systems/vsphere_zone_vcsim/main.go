// Command vcsim serves govmomi's vCenter simulator: the SOAP API and the REST API for tags.
//
// Its flags are a subset of those of govmomi's own vcsim, so either can run the local stack. It leaves out that
// program's other endpoints, which take longer to compile.
package main

import (
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator"
)

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	model := simulator.VPX()
	flag.IntVar(&model.Cluster, "cluster", model.Cluster, "number of clusters")
	flag.IntVar(&model.Pool, "pool", model.Pool, "number of resource pools in each cluster")
	flag.IntVar(&model.Machine, "vm", model.Machine, "number of virtual machines in each resource pool")
	listen := flag.String("l", "127.0.0.1:8989", "address to listen on")
	username := flag.String("username", "", "the one account that may log in")
	password := flag.String("password", "", "its password")
	certFile := flag.String("tlscert", "", "PEM certificate")
	keyFile := flag.String("tlskey", "", "PEM private key")
	flag.Parse()

	certificate, err := tls.LoadX509KeyPair(*certFile, *keyFile)
	if err != nil {
		return err
	}
	defer model.Remove()
	if err := model.Create(); err != nil {
		return err
	}
	model.Service.Listen = &url.URL{Host: *listen, User: url.UserPassword(*username, *password)}
	model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	model.Service.RegisterEndpoints = true

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	fmt.Println("listening on", model.Service.NewServer().URL.Host)
	<-stop
	return nil
}
