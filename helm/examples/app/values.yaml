# Your own image goes here. Muster's stands in for it, since it has the muster command.
image: muster:0.2.0

muster:
  database:
    url: postgres://muster@db.example.com/muster
    passwordSecret:
      name: muster-database
