from echowell.cli import main

main()
