from filemend._cli.main import main

main()
