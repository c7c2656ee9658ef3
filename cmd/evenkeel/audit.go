package main

import "github.com/spf13/cobra"

func newAuditCommand() *cobra.Command { return &cobra.Command{Use: "audit", Hidden: true} }
