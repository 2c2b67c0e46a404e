from .standalone.command import main

raise SystemExit(main())
